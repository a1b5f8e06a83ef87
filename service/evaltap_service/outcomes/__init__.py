"""What came of conversations in the world, such as ratings and refunds, beside the verdicts."""
