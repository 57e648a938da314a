"""The OpenAPI document is complete, and its examples run."""

import copy
import re

import pytest

from app.routes.computing import OPERATIONS
from app.routes.examples import examples_of

EXAMPLES = [
    pytest.param(f"/v1/{operation.name}", example["value"], id=f"{operation.name}: {name}")
    for operation in OPERATIONS
    for name, example in examples_of(operation.name).items()
]


@pytest.fixture(scope="module")
def spec(client):
    return client.get("/openapi.json").json()


@pytest.mark.parametrize(("route", "body"), EXAMPLES)
def test_an_example_runs_unedited(post, spec, route, body):
    shown = spec["paths"][route]["post"]["requestBody"]["content"]["application/json"]["examples"]
    assert body in [example["value"] for example in shown.values()]
    assert post(route, body).get("converged", True)


@pytest.mark.parametrize("collection", ["/v1/datasets", "/v1/models"])
def test_the_example_of_an_id_is_what_the_example_upload_stores(client, spec, collection):
    example = next(iter(spec["paths"][collection]["post"]["requestBody"]["content"].values()))["example"]
    sent = client.post(collection, **{"content" if isinstance(example, str) else "json": example})
    assert sent.status_code == 201
    for method, operation in spec["paths"][collection + "/{id}"].items():
        [shown] = operation["parameters"][0]["examples"].values()
        assert client.request(method, f"{collection}/{shown['value']}").is_success


def test_every_field_is_described(spec):
    bare = [
        f"{title}.{name}"
        for title, schema in spec["components"]["schemas"].items()
        for name, field in schema.get("properties", {}).items()
        if not field.get("description")
    ]
    assert not bare


def test_fields_have_nothing_that_misleads_client_generators(spec):
    schemas = spec["components"]["schemas"]
    assert schemas["PathRequest"]["properties"]["n_lambdas"]["description"].endswith("Default: `100`.")
    for field in (field for schema in schemas.values() for field in schema.get("properties", {}).values()):
        assert "default" not in field and not any("const" in choice for choice in field.get("anyOf", ()))


def test_every_answer_is_typed(client, spec):
    for operation in (operation for path in spec["paths"].values() for operation in path.values()):
        assert operation["description"]
        for status, response in operation["responses"].items():
            forms = response["content"].items() if status != "204" else ()
            assert all("$ref" in form["schema"] for media_type, form in forms if "json" in media_type)
    referred = re.findall(r'"#/components/schemas/([^"]+)"', client.get("/openapi.json").text)
    assert set(referred) == spec["components"]["schemas"].keys()


def test_swagger_ui_loads_nothing_from_outside(client):
    page = client.get("/docs").text
    assert "://" not in page
    assert '"validatorUrl": null' in page
    assert [client.get(url).status_code for url in re.findall(r'(?:src|href)="([^"]+)"', page)] == [200] * 3


def places(value, at=()):
    """Every place in a request, but only the first item of each array and the first columns."""
    yield at
    steps = range(len(value[:1])) if isinstance(value, list) else value if isinstance(value, dict) else ()
    for step in list(steps)[: 2 if at[-1:] == ("columns",) else None]:
        yield from places(value[step], (*at, step))


@pytest.mark.parametrize(("route", "body"), EXAMPLES)
def test_no_wrong_value_earns_a_500(client, route, body):
    for *parents, last in list(places(body))[1:]:
        for wrong in (None, True, -1, 0, 1e300, "", [], {}):
            inner = changed = copy.deepcopy(body)
            for step in parents:
                inner = inner[step]
            inner[last] = wrong
            assert client.post(route, json=changed).status_code in (200, 422), (*parents, last, wrong)
