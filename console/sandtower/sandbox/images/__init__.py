"""What every back end needs to know of images: their recipe, and what they hold."""
