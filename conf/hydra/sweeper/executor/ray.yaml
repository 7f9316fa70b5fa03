# Workers on a Ray cluster. Needs the `ray` extra.
kind: ray
address: auto  # host:port of the head node; auto finds a running cluster
gpus_per_trial: 0  # 0.25 puts four trials on each GPU
