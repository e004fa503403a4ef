"""Full screens, which lay out panes and say what is to be loaded for them."""
