"""Swagger UI, from files that this service holds."""

from fastapi import APIRouter, Request
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse

STATIC = "/static-offline-docs"

_PARAMETERS = {
    "validatorUrl": None,  # The default sends the document's address to swagger.io.
    "tryItOutEnabled": True,
    "displayRequestDuration": True,
}

# Swagger UI shows an SVG answer as its source. As an `img` it is a picture, and can run no script.
_SHOW_SVG = """plugins: [{wrapComponents: {responseBody: (Body, {React}) => (props) => {
    if (!/^image\\//.test(props.contentType)) return React.createElement(Body, props);
    const src = URL.createObjectURL(new Blob([props.content], {type: props.contentType}));
    return React.createElement("img", {src, alt: "The plot", style: {maxWidth: "100%"}});
}}}],"""

router = APIRouter()


@router.get("/docs", include_in_schema=False)
async def swagger(request: Request) -> HTMLResponse:
    root = request.scope.get("root_path", "")
    page = get_swagger_ui_html(
        openapi_url=f"{root}/openapi.json",
        title="shrinkd",
        swagger_js_url=f"{root}{STATIC}/swagger-ui-bundle.js",
        swagger_css_url=f"{root}{STATIC}/swagger-ui.css",
        swagger_favicon_url=f"{root}{STATIC}/favicon.png",
        swagger_ui_parameters=_PARAMETERS,
    )
    return HTMLResponse(bytes(page.body).decode().replace("presets: [", f"{_SHOW_SVG}\n    presets: ["))
