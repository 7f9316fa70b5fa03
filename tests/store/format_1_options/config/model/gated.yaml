_target_: gated.Gated
width: 4
