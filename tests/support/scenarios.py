import asyncio


async def side_by_side(tower, *scenarios):
    """Share one supervisor and the waiting. Every scenario runs to its end, failing or not."""
    results = await asyncio.gather(*(run(tower) for run in scenarios), return_exceptions=True)
    if failures := [result for result in results if isinstance(result, BaseException)]:
        raise BaseExceptionGroup("scenarios failed", failures)
