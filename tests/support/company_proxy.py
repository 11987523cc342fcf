"""A company's proxy that wants the login me:pw, and leads every tunnel to one loopback site."""

import select
import socket

from tests.support.sites import Site


def company_proxy(site):
    def answer(http):
        if http.headers["proxy-authorization"] != "Basic bWU6cHc=":
            return http.reply(status=407)
        if http.command != "CONNECT":
            return http.reply(b"forwarded")
        http.begin()
        http.close_connection = True
        with socket.create_connection(("127.0.0.1", site.port)) as far:
            other = {far: http.connection, http.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        return None

    return Site(answer, tls=False)
