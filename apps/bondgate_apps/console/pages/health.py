"""The page that shows which parts of the pipeline are ready."""

from starlette.responses import Response

from bondgate_apps.console.page_context import PageContext


async def health(context: PageContext) -> Response:
    report = await context.gate.health_report()
    return await context.render("health.html", parts=report.parts, warnings=report.warnings)
