from tests.support.server import bash, said

REGISTRIES_ONLY = {"type": "limited", "allow_package_managers": True}


def session_with(corral, networking=REGISTRIES_ONLY, **packages):
    config = {"type": "cloud", "networking": networking, "packages": packages}
    return corral.session(environment=corral.environment(config=config))


def sh(session, command):
    [result] = session.do(bash(command), "Done.")
    return said(result)


def errors(session):
    return [event.error.message for event in session.history(types=["session.error"])]
