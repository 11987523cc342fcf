"""The pages that most resources have: a list, one item, and forms to make, change, archive and delete it.

A resource's pages are at its path in the API. Its template has the macros `row` and `details`, and may have `actions`.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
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


async def names(visit: Visit, *kinds: str) -> dict[str, str]:
    """By id, what is not archived of each kind that this server has."""
    paths = [f"/v1/{kind}" for kind in kinds if visit.api.serves(f"/v1/{kind}")]
    return {
        each["id"]: each.get("name") or each.get("display_name") or each["id"]
        for path in paths
        for each in await visit.api.all(path)
    }


@dataclass(frozen=True)
class Resource:
    path: str
    noun: str
    _: KW_ONLY
    template: str
    symbol: str
    title: str
    purpose: str
    headings: Sequence[str] = ()
    fields: Sequence[Field] = ()
    verbs: Sequence[Verb] = ("list", "show", "create", "edit", "archive", "delete")
    actions: Mapping[str, str] = field(default_factory=dict)
    """Further routes under an item, which take no body, with what to say once each is done."""
    name_of: Callable[[JsonObject], str] = lambda item: item.get("name") or item.get("display_name") or item["id"]
    refers_to: Sequence[str] = ()
    """The kinds whose names its pages show in place of ids."""
    more: Callable[[Visit, JsonObject], Awaitable[JsonObject]] = _nothing_more
    """What else an item's page shows."""
    complete: Callable[[JsonObject], JsonObject] = dict
    """Adds to a request what no field holds."""
    precondition: Callable[[JsonObject], JsonObject] = lambda item: {}
    """Makes an update fail if someone else has changed the item since its form was opened."""
    suggest: Callable[[Visit], Awaitable[forms.Values]] | None = None
    """Values for a new item's form."""
    retired: str = ""
    """What the items are called that its list leaves out, if not archived."""
    secret_key: str = ""
    """The field of an answer that is shown only once."""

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
        for action in self.actions:
            pages.post(f"/{{item_id}}/{action}")(partial(self._act, action))
        return pages

    async def _list(self, visit: Visit) -> Response:
        query = {
            "limit": PAGE,
            "page": visit.query("page"),
            f"include_{self.retired or 'archived'}": visit.query("all"),
        }
        found, known = await visit.api.get(f"/v1{self.path}", **query), await names(visit, *self.refers_to)
        return await visit.page("resources/list.html", resource=self, found=found, names=known)

    async def _show(self, visit: Visit, item_id: str, **parents: str) -> Response:
        path = f"{self.path.format(**parents)}/{item_id}"
        item = await visit.api.get(f"/v1{path}")
        more = await self.more(visit, item) | {"names": await names(visit, *self.refers_to)}
        return await visit.page(
            "resources/show.html", resource=self, item=item, more=more, path=path, way_back=self._place(None, parents)
        )

    async def _form(self, visit: Visit, item_id: str | None = None, **parents: str) -> Response:
        path = self.path.format(**parents)
        item = await visit.api.get(f"/v1{path}/{item_id}") if item_id else None
        suggested = await self.suggest(visit) if self.suggest and not item else {}
        return await visit.page(
            "resources/form.html",
            resource=self,
            item=item,
            options={each.path: {**each.options, **await names(visit, *each.among)} for each in self.fields},
            values={**forms.shown(self.fields, item), **suggested},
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
        await visit.api.post(path, self.complete(changes) | forms.precondition(visit.text("precondition")))
        return visit.go(place, "Saved.")

    async def _act(self, action: str, visit: Visit, item_id: str) -> Response:
        answer = await visit.api.post(f"/v1{self.path}/{item_id}/{action}")
        notice = answer["error"]["message"] if answer.get("error") else self.actions[action]
        return visit.go(visit.url(self._place(item_id, {})), notice, secret=answer.get(self.secret_key, ""))

    async def _archive(self, visit: Visit, item_id: str, **parents: str) -> Response:
        await visit.api.post(f"/v1{self.path.format(**parents)}/{item_id}/archive")
        return visit.go(visit.url(self._place(None, parents)), f"The {self.noun} is archived.")

    async def _delete(self, visit: Visit, item_id: str, **parents: str) -> Response:
        await visit.api.delete(f"/v1{self.path.format(**parents)}/{item_id}")
        return visit.go(visit.url(self._place(None, parents)), f"The {self.noun} is deleted.")

    def _place(self, item_id: str | None, parents: dict[str, str]) -> str:
        """The page that shows it. One that has no list of its own is listed on its parent's page."""
        path = self.path.format(**parents)
        if item_id and "show" in self.verbs:
            return f"{path}/{item_id}"
        return path if "list" in self.verbs else path.rpartition("/")[0]
