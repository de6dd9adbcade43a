"""The paper's network with other scorers, offsets, a link and priors: the paper's section 5."""
