"""The pages that most resources have: a list, one item, and forms to make, change, archive and delete it.

A resource's pages are at its path in the API, and its template has the two macros `row` and `details`.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from starlette.responses import Response

from corral.console import fields as forms
from corral.console.fields import Field
from corral.console.visit import Handler, Pages, Visit
from corral.domain.json import JsonObject

PAGE = 50

Verb = Literal["list", "show", "create", "edit", "archive", "delete"]


async def _nothing_more(visit: Visit, item: JsonObject) -> JsonObject:
    return {}


@dataclass(frozen=True)
class Resource:
    path: str
    noun: str
    _: KW_ONLY
    template: str
    title: str
    purpose: str
    headings: Sequence[str] = ()
    fields: Sequence[Field] = ()
    verbs: Sequence[Verb] = ("list", "show", "create", "edit", "archive", "delete")
    name_key: str = "name"
    more: Callable[[Visit, JsonObject], Awaitable[JsonObject]] = _nothing_more
    """What else an item's page shows."""
    complete: Callable[[JsonObject], JsonObject] = dict
    """Adds to a request what no field holds."""
    secret_key: str = ""
    """The field of a new item that is shown only once."""

    def pages(self) -> Pages:
        pages = Pages(self.path)
        routes: dict[Verb, list[tuple[Callable[[Handler], Handler], Handler]]] = {
            "list": [(pages.get(), self._list)],
            "create": [(pages.get("/new"), self._form), (pages.post(), self._create)],
            "show": [(pages.get("/{item_id}"), self._show)],
            "edit": [(pages.get("/{item_id}/edit"), self._form), (pages.post("/{item_id}"), self._update)],
            "archive": [(pages.post("/{item_id}/archive"), self._archive)],
            "delete": [(pages.post("/{item_id}/delete"), self._delete)],
        }
        for verb in (verb for verb in routes if verb in self.verbs):
            for add, handler in routes[verb]:
                add(handler)
        return pages

    def name_of(self, item: JsonObject) -> str:
        return str(item.get(self.name_key) or item["id"])

    async def _list(self, visit: Visit) -> Response:
        query = {"limit": PAGE, "page": visit.query("page"), "include_archived": visit.query("archived")}
        return await visit.page(
            "resources/list.html", resource=self, found=await visit.api.get(f"/v1{self.path}", **query)
        )

    async def _show(self, visit: Visit, item_id: str) -> Response:
        item = await visit.api.get(f"/v1{self.path}/{item_id}")
        return await visit.page("resources/show.html", resource=self, item=item, more=await self.more(visit, item))

    async def _form(self, visit: Visit, item_id: str | None = None, **parents: str) -> Response:
        path = self.path.format(**parents)
        item = await visit.api.get(f"/v1{path}/{item_id}") if item_id else None
        options = {each.path: await _options(visit, each) for each in self.fields}
        return await visit.page(
            "resources/form.html",
            resource=self,
            item=item,
            options=options,
            values=forms.shown(self.fields, item),
            action=f"{path}/{item_id}" if item_id else path,
            way_back=self._place(item_id, parents),
        )

    async def _create(self, visit: Visit, **parents: str) -> Response:
        body = self.complete(forms.to_create(self.fields, visit.values()))
        item = await visit.api.post(f"/v1{self.path.format(**parents)}", body)
        place, secret = self._place(item["id"], parents), item.get(self.secret_key, "")
        return visit.go(visit.url(place), f"The {self.noun} is created.", secret=secret)

    async def _update(self, visit: Visit, item_id: str, **parents: str) -> Response:
        path, place = f"/v1{self.path.format(**parents)}/{item_id}", visit.url(self._place(item_id, parents))
        if not (changes := forms.to_update(self.fields, visit.values(), await visit.api.get(path))):
            return visit.go(place, "Nothing was changed.")
        # Of two people who edit one version, the second is told so.
        version = {"version": visit.text("version")} if visit.text("version") else {}
        await visit.api.post(path, self.complete(changes) | version)
        return visit.go(place, "Saved.")

    async def _archive(self, visit: Visit, item_id: str, **parents: str) -> Response:
        await visit.api.post(f"/v1{self.path.format(**parents)}/{item_id}/archive")
        return visit.go(visit.url(self._place(None, parents)), f"The {self.noun} is archived.")

    async def _delete(self, visit: Visit, item_id: str, **parents: str) -> Response:
        await visit.api.delete(f"/v1{self.path.format(**parents)}/{item_id}")
        return visit.go(visit.url(self._place(None, parents)), f"The {self.noun} is deleted.")

    def _place(self, item_id: str | None, parents: dict[str, str]) -> str:
        """The page that shows it. One that has no list of its own is on its parent's page."""
        path = self.path.format(**parents)
        if "list" not in self.verbs:
            return path.rpartition("/")[0]
        return f"{path}/{item_id}" if item_id and "show" in self.verbs else path


async def _options(visit: Visit, field: Field) -> dict[str, str]:
    listed = (
        await visit.api.all(field.options_from) if field.options_from and visit.api.serves(field.options_from) else []
    )
    return {**field.options, **{each["id"]: each.get("name") or each["display_name"] for each in listed}}
