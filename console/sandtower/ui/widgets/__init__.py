"""The general widgets that panes and dialogs are built on."""
