"""Sample tasks and the scripted model that answers them."""
