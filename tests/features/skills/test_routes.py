import io
import zipfile

import anthropic
import pytest

from tests.support.skills import custom, skill_text, upload, zipped

LEGACY = {"anthropic-beta": "files-api-2025-04-14, skills-2025-10-02"}


def test_a_skill_lives_in_versions(shared_corral):
    skills = shared_corral.beta.skills
    skill = upload(shared_corral, "invoices", "One.", **{"scripts/sum.py": b"#!/usr/bin/env python3\n"})
    assert (skill.display_name, skill.source.type) == ("invoices", "custom") and skills.retrieve(skill.id) == skill
    second = upload(shared_corral, "invoices", "Two.", to=skill)
    assert skills.versions.retrieve("latest", skill_id=skill.id) == second
    assert (second.name, second.description) == ("invoices", "All about invoices.")
    assert [each.id for each in skills.versions.list(skill.id, limit=1)] == [second.id, skill.latest_version_id]
    archive = zipfile.ZipFile(io.BytesIO(skills.versions.download(skill.latest_version_id, skill_id=skill.id).read()))
    modes = {entry.filename: entry.external_attr >> 16 & 0o777 for entry in archive.infolist()}
    assert modes == {"invoices/SKILL.md": 0o644, "invoices/scripts/sum.py": 0o755}
    assert archive.read("invoices/SKILL.md").decode() == skill_text("invoices", "One.")

    with pytest.raises(anthropic.BadRequestError, match="must stay 'invoices'"):
        upload(shared_corral, "bills", to=skill)
    assert skills.versions.delete(second.id, skill_id=skill.id).skill_version_id == second.id
    assert skills.retrieve(skill.id).latest_version_id == skill.latest_version_id
    with pytest.raises(anthropic.BadRequestError, match="only version"):
        skills.versions.delete(skill.latest_version_id, skill_id=skill.id)
    assert skills.versions.retrieve("latest", skill_id=skill.id).id == skill.latest_version_id
    assert skills.delete(skill.id).skill_id == skill.id
    for path in ("", "/versions", f"/versions/{skill.latest_version_id}", "/versions/latest/content"):
        assert shared_corral.http.get(f"/v1/skills/{skill.id}{path}").status_code == 404


def test_the_built_in_skills_are_listed_last_and_cannot_be_changed(shared_corral):
    skills = shared_corral.beta.skills
    upload(shared_corral, "first"), upload(shared_corral, "second")
    own = [skill.id for skill in skills.list(source="custom")]
    for limit in (1, 2, 3, 1000):
        assert [skill.id for skill in skills.list(limit=limit)] == [*own, "xlsx", "pptx", "pdf", "docx"]
    assert [skill.source.type for skill in skills.list(source="anthropic", limit=3)] == ["anthropic"] * 4
    (version,) = skills.versions.list("pdf")
    assert zipfile.ZipFile(io.BytesIO(skills.versions.download(version.id, skill_id="pdf").read())).testzip() is None
    with pytest.raises(anthropic.BadRequestError, match="built in"):
        skills.delete("pdf")


def test_older_sdks_get_their_own_shapes(shared_corral):
    def ask(method, path, **more):
        return shared_corral.http.request(method, f"/v1/skills{path}", headers=LEGACY, **more).raise_for_status().json()

    files = [("files[]", ("old.zip", zipped({"old/SKILL.md": skill_text("old")})))]
    skill = ask("POST", "", files=files, data={"display_title": "Old"})
    assert (skill["display_title"], skill["source"]) == ("Old", "custom") and "latest_version_id" not in skill
    second = ask("POST", f"/{skill['id']}/versions", files=files)
    assert int(second["version"]) > int(skill["latest_version"]) and second["directory"] == "old"
    listed = ask("GET", f"/{skill['id']}/versions", params={"limit": 1})
    assert listed["data"] == [second] and listed["has_more"]
    shared_corral.agent(skills=[{"type": "custom", "skill_id": skill["id"], "version": second["version"]}])
    for number in (second["version"], skill["latest_version"]):
        assert ask("DELETE", f"/{skill['id']}/versions/{number}")["id"] == number
    assert ask("GET", f"/{skill['id']}")["latest_version"] is None
    assert skill["id"] not in [each.id for each in shared_corral.beta.skills.list()]
    assert ask("DELETE", f"/{skill['id']}")["type"] == "skill_deleted"


def test_an_agents_skills_are_checked(shared_corral):
    skill = upload(shared_corral, "checked")
    agent = shared_corral.agent(skills=[custom(skill, version=None), {"type": "anthropic", "skill_id": "xlsx"}])
    assert [each.version for each in agent.skills] == ["latest", "latest"]
    for wrong, words in (
        ({"type": "custom", "skill_id": "skill_0"}, "skills.0: There is no skill 'skill_0'"),
        (custom(skill, version="7"), "has no version '7'"),
        ({"type": "anthropic", "skill_id": "xls"}, "There are docx, pdf, pptx, xlsx"),
    ):
        with pytest.raises(anthropic.NotFoundError) as refusal:
            shared_corral.beta.agents.update(agent.id, skills=[wrong])
        assert words in refusal.value.body["error"]["message"]
    with pytest.raises(anthropic.BadRequestError, match="needs the read tool"):
        shared_corral.session(shared_corral.agent(tools=[], skills=[custom(skill)]))
    shared_corral.beta.skills.delete(skill.id)
    with pytest.raises(anthropic.NotFoundError, match=skill.id):
        shared_corral.session(agent)


def test_a_form_is_checked_and_can_be_repeated(shared_corral):
    def post(**more):
        return shared_corral.http.post("/v1/skills", **more)

    files = [("files[]", ("again/SKILL.md", skill_text("again")))]
    first, second = (post(files=files, headers={"idempotency-key": "once"}).json() for _ in range(2))
    assert first == second and first["display_name"] == "again"
    cut_short = {"content": b"--x\r\nbroken", "headers": {"content-type": "multipart/form-data; boundary=x"}}
    for request, status, words in (
        ({"json": {}}, 400, "multipart/form-data"),
        (cut_short, 400, ""),
        ({"files": files, "data": {"colour": "red"}}, 400, "colour: unknown field"),
        ({"files": files, "data": {"display_name": "a\nb"}}, 400, "display_name: must be one line"),
        ({"files": [*files, ("files[]", ("again/../../x", b""))]}, 400, "again/../../x"),
        ({"files": [*files, ("files[]", ("again/big", bytes(33 << 20)))]}, 413, "30 MiB"),
    ):
        response = post(**request)
        assert response.status_code == status and words in response.json()["error"]["message"]
