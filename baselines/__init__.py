"""The methods that R3 is compared with."""
