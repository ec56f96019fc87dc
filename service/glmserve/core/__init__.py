"""The mathematics: arrays in, frozen values out."""
