"""A back end that keeps its containers in memory, for interleavings that a test chooses.

It sits below the real runtime: it plays the keeper and the wardens, and runs a few commands of
`sh`. `site/` is on the tests' path, and gives it an entry point as any other back end has.
"""
