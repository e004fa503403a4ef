"""Styled lines of text, made from state. Nothing here knows Textual."""
