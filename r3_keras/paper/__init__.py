"""The paper's R3: one item embedding under a rating head and a review head, trained by Adam."""
