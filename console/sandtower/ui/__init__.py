"""The console. The only code that imports Textual.

Each part imports only those below it:

    app, router   start the console, answer messages, and take keys in order
    pages         full screens, which lay out panes and say what is to be loaded
    panes         what each part of a page shows
    flows         actions of several steps: ask, send a command, report
    dialogs       modal screens
    widgets       the table, the pager and the bordered pane that the others build on
    state         what the console knows, and the loading of it
    keymap        the keys of the actions, which `actions` lists
    draw          styled lines of text
"""
