# Otherwise TPE suggests the same point to workers that ask at the same time.
constant_liar: true
