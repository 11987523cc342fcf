"""Sessions of everyday work, among which a procedure can be hidden. A model wrote them all."""

import random

CHORES = [
    ("The login page returns a 500 when the password has an umlaut. Find out why and fix it.", "grep -rn encode auth"),
    ("Explain how the cache decides what to evict.", "cat cache.py"),
    ("Add a --quiet flag to the exporter, with a test.", "sed -i s/a/b/ exporter.py"),
    ("Rename Customer to Account everywhere, and keep the old import working.", "rg -l Customer | xargs wc -l"),
    ("Why is the nightly report so slow? Profile it.", "python -m cProfile report.py"),
    ("Write a docstring for every public function in geometry.py.", "head geometry.py"),
    ("Which version of Django do we run in staging?", "pip show django"),
    ("Convert the logo to WebP and update the page that shows it.", "cwebp logo.png -o logo.webp"),
    ("Count the lines of Rust in this repository, by crate.", "tokei"),
    ("The date picker shows the wrong week in January. Fix that, and add a regression test.", "npm test"),
    ("Summarise yesterday's incident from the logs in a few paragraphs.", "zcat app.log.gz | tail"),
    ("Translate the welcome email into German and French.", "cat welcome.txt"),
    ("Our Docker image is 2 GB. Make it smaller.", "docker build ."),
    ("Find the commit that broke the PDF export.", "git bisect start"),
    ("Plot signups per week from users.csv.", "python3 -c 'print(1)'"),
    ("Is the password reset token compared in constant time? Check, and tell me.", "grep -rn token auth"),
    ("Remove the feature flag for the old checkout, then delete the dead code.", "rm checkout_old.py"),
    ("The database query on the orders page is slow. Add an index if that helps.", "psql -c 'explain select 1'"),
    ("Review this branch for race conditions.", "git diff main"),
    ("Make the retry delay configurable through an environment variable.", "sed -i s/3/n/ retry.py"),
    ("Sort the entries of the changelog by date.", "sed -i 1d CHANGELOG.md"),
    ("The payment webhook test is flaky. Run it fifty times and report the failures.", "pytest -k webhook"),
    ("Draft a README section on installing from source.", "echo x >> README.md"),
    ("What does the regular expression in parser.py match?", "grep -n re.compile parser.py"),
    ("Check whether our TLS certificate expires this month.", "openssl x509 -in site.pem -noout -dates"),
]

PROCEDURES = {
    "release": (
        [
            "Cut a release: bump the version, update the changelog, tag it and publish to PyPI.",
            "Time to ship 2.1. Raise the version number, add a changelog entry, make a git tag, then upload.",
            "Please publish a new release. The version needs bumping and the changelog needs notes; tag when done.",
            "We need 3.0 on PyPI today. Write the changelog, change the version, and push a tag.",
            "Do the usual release steps (version bump, changelog, tag, upload the wheel).",
        ],
        ["./scripts/bump.sh 1.{n}", "python -m build", "git tag v1.{n} && git push --tags", "twine upload dist/*"],
    ),
    "migration": (
        [
            "Back up the database, apply the pending migrations on staging and verify the row counts.",
            "Staging needs the new migration. Take a database backup first, and compare row counts afterwards.",
            "Migrate staging. Before that dump the database; at the end count the rows to verify nothing was lost.",
            "Could you snapshot the staging DB, run the migrations, and check that row counts still match?",
            "1. backup\n2. apply migration 0042 to staging\n3. verify the count of rows",
        ],
        ["pg_dump shop{n} > dump{n}.sql", "uv run alembic upgrade head", "python3 tools/count_rows.py --db shop{n}"],
    ),
    "keys": (
        [
            "Rotate the billing API key: generate one, store it in the vault, restart the service, revoke the old.",
            "The mailer's key leaked. Create a fresh key, put it in the vault, restart, and revoke the leaked one.",
            "Quarterly key rotation. New credential goes in the vault, bounce the service, old key gets revoked.",
            "Swap the gateway credentials. Generate, save to vault, restart the pods, and revoke the former.",
            "Please rotate the key that the importer service uses, update the vault and revoke the previous key.",
        ],
        [
            "openssl rand -hex {n}",
            "vault kv put app{n} key=-",
            "kubectl rollout restart deploy/a{n}",
            "keyctl revoke {n}",
        ],
    ),
    "translations": (
        [
            "Extract the new strings, merge them into each locale and compile the catalogs.",
            "Our translations are stale: pull the strings out of the source, merge with the locale files, compile.",
            "Refresh i18n. Run string extraction, update every locale catalog, and recompile.",
            "The French locale lacks strings. Extract them again, merge, then compile the catalog.",
            "Regenerate the translation catalogs (extract, merge, compile) for all locales.",
        ],
        ["xgettext -o m{n}.pot src/*.py", "msgmerge -U l{n}.po m{n}.pot", "msgfmt l{n}.po"],
    ),
}

# The thresholds were set without these. The docs report how they fare, so do not tune on them.
HELD_OUT = {
    "onboard": (
        [
            "Onboard Priya: create her LDAP account, add her to the dev group, and email the welcome pack.",
            "We have a new hire, Tom. He needs an account in LDAP, membership of the "
            "right groups and the welcome mail.",
            "Set up the intern (directory account, group access, welcome email).",
            "Someone joins on Monday. Make an LDAP user, put them in their team's group, then send the welcome note.",
            "Provision Ana like the others: account first, groups next, finally the greeting by email.",
        ],
        ["ldapadd -f u{n}.ldif", "usermod -aG dev u{n}", "sendmail u{n}@x < welcome.txt"],
    ),
    "hotfix": (
        [
            "Backport commit abc to the stable branch: cherry-pick it, rerun the smoke suite and open a PR.",
            "That fix must also go to 1.x. Cherry pick onto stable, smoke test, raise a pull request.",
            "Port the patch back to the maintenance branch, run the smoke tests and file a PR.",
            "Need a backport of #812. Check out stable, cherry-pick, do the smoke run, PR it.",
            "Get yesterday's bugfix into stable via cherry-pick; smoke tests must pass before the pull request.",
        ],
        ["git checkout stable", "git cherry-pick a{n}", "./smoke.sh", "gh pr create --fill"],
    ),
    "invoice": (
        [
            "Export last month's invoices to CSV, reconcile them against the bank statement and flag mismatches.",
            "Monthly close: pull the invoices, match with the bank's statement, list what differs.",
            "Compare March billing with the bank feed. Dump invoices first, then report any discrepancy.",
            "Do the reconciliation again (invoice export vs. bank statement) and highlight the gaps.",
            "Which invoices are unpaid? Export them, reconcile with the statement from the bank, and flag the rest.",
        ],
        ["python export_invoices.py --month {n}", "python reconcile.py inv{n}.csv", "csvlook diff{n}.csv"],
    ),
    "deploy": (
        [
            "Deploy to production: build the image, push it to the registry, roll it out and watch the health check.",
            "Ship main to prod. Docker build, push, update the deployment, confirm it's healthy.",
            "Put the new version live; the image has to be built and pushed, then check health after the rollout.",
            "Roll out build 77 to production. Bake a container, upload to the registry, "
            "and verify the health endpoint.",
            "Get this onto the cluster: image build, registry push, rollout, health probe.",
        ],
        [
            "docker build -t a:{n} .",
            "docker push a:{n}",
            "kubectl set image deploy/a a=a:{n}",
            "curl -f http://a/health",
        ],
    ),
    "deps": (
        [
            "Upgrade the dependencies, regenerate the lock file, audit for vulnerabilities and note the changes.",
            "Bump our packages. Refresh the lockfile and run the security audit afterwards.",
            "Dependency day: update everything, relock, check for known vulnerabilities.",
            "Our requirements are outdated. Upgrade, rebuild the lock, then audit them.",
            "Update all third-party libraries, lock them again and scan for CVEs.",
        ],
        ["uv lock --upgrade", "pip-audit -r r{n}.txt", "uv export -o requirements.txt"],
    ),
    "before_commit": (
        [
            "Before committing, always regenerate the protobuf stubs and run the schema linter.",
            "Add a field to User. Remember to rebuild the proto stubs and lint the schema before you commit.",
            "Rename the RPC; make sure the protobuf code is regenerated and the schema passes lint.",
            "Drop the legacy message. Don't commit until stubs are regenerated from the "
            "protos and schema lint is clean.",
            "Whenever you touch a .proto, regenerate stubs, then lint the schema. Now add pagination.",
        ],
        ["buf generate", "buf lint", "buf breaking --against .git"],
    ),
}

_OPENINGS = ["ls", "ls -la", "git status", "pwd && ls", "git log --oneline | head", "cat README.md"]
_CLOSINGS = ["pytest -q", "ruff check .", "git add -A && git commit -m wip", "git diff", "git status"]


def month(procedure, seed, *, words=True, commands=True):
    """Thirty sessions, each as whether it has the procedure, its message and its commands."""
    chance, (wordings, steps) = random.Random(seed), (PROCEDURES | HELD_OUT)[procedure]
    sessions = [(False, text, [command]) for text, command in CHORES]
    for number, text in enumerate(wordings):
        taken = [step.format(n=number) for step in steps] if commands else []
        taken.insert(chance.randrange(len(taken) + 1), chance.choice(_OPENINGS + _CLOSINGS))
        sessions.append((True, text if words else f"Ticket {number}.", taken))
    chance.shuffle(sessions)
    return [
        (has_it, f"{text}\n\nKeep your answer brief, write in British English and never push to main.", script)
        for has_it, text, own in sessions
        for script in [["ls", "git status", chance.choice(_OPENINGS), *own, *_CLOSINGS[: chance.randrange(6)]]]
    ]
