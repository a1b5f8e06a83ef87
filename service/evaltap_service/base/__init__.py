"""What every package stands on: the config, the clock, errors, wording and git."""
