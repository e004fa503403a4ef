"""Full screens, which compose widgets."""
