"""The paper's network with other scorers, offsets, a link and priors; and the presets."""
