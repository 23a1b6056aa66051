"""Serves moto on the sandbox's port."""

import gc
import importlib
import json
import logging
import threading
import time
from collections.abc import Iterable
from functools import cache
from typing import Any
from xml.sax.saxutils import escape

from moto.eks import urls as eks_urls
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import ThreadedWSGIServer
from werkzeug.wrappers import Response

from eks_gpu_sandbox import peers
from eks_gpu_sandbox.cloud import NOT_SIMULATED
from eks_gpu_sandbox.cloud.calls import CallLog
from eks_gpu_sandbox.state import HOST, Sandbox

_CORRECTIONS = ("account", "chosen_ids", "eks", "eks_attachments", "file_systems", "https", "launches")
_CALLS_REMEMBERED = 500
_LONG_POLL_SECONDS = 2


class _Server(ThreadedWSGIServer):
    def verify_request(self, request: Any, client_address: Any) -> bool:
        return peers.admits(request)


class Application:
    def __init__(self) -> None:
        self._moto = DomainDispatcherApplication(create_backend_app)
        # It goes through the addresses of every service, twice for each request.
        self._moto.get_backend_for_host = cache(self._moto.get_backend_for_host)  # type: ignore[method-assign]
        self._one_at_a_time = threading.Lock()  # moto's backends are not safe in threads
        self._answered: dict[str, Response] = {}

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ.get("HTTP_X_AMZ_TARGET") == "AmazonSQS.ReceiveMessage":
            time.sleep(_LONG_POLL_SECONDS)
        try:
            with self._one_at_a_time:
                response = self._once(environ)
        except NotImplementedError as error:
            response = _error(environ, NOT_SIMULATED, str(error))
        # Clients retry a server error for minutes, and never show its cause.
        except Exception as error:
            logging.exception("moto failed")
            response = _error(environ, "MotoFailed", f"{error!r}. See the sandbox's logs/moto.log.")
        return response(environ, start_response)

    def _once(self, environ: dict[str, Any]) -> Response:
        """On a busy machine an SDK may send a call again that succeeded, and a second create would fail."""
        call = environ.get("HTTP_AMZ_SDK_INVOCATION_ID", "")
        if call in self._answered:
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            return self._answered[call]
        response = Response.from_app(self._moto, environ, buffered=True)
        if call and environ["REQUEST_METHOD"] != "GET" and response.status_code < 300:
            self._answered[call] = response
            if len(self._answered) > _CALLS_REMEMBERED:
                del self._answered[next(iter(self._answered))]
        return response


def _error(environ: dict[str, Any], code: str, message: str) -> Response:
    service = environ.get("HTTP_AUTHORIZATION", "").partition("/aws4_request")[0].rpartition("/")[2]
    error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    if service == "s3":
        return Response(error, 400)
    if service == "ec2":
        return Response(f"<Response><Errors>{error}</Errors></Response>", 400)
    if environ.get("CONTENT_TYPE", "").startswith("application/x-www-form-urlencoded"):
        return Response(f"<ErrorResponse>{error}</ErrorResponse>", 400)
    return Response(json.dumps({"__type": code, "message": message}), 400, {"X-Amzn-ErrorType": code})


def main() -> None:
    gc.set_threshold(200_000)  # moto holds every instance type and managed policy, which the collector would go over
    for module in _CORRECTIONS:
        importlib.import_module(f"eks_gpu_sandbox.cloud.{module}")
    # moto finds the action in botocore's model of the API, once any path leads there.
    eks_urls.url_paths["{0}/(?P<rest>.+)$"] = eks_urls.response.dispatch
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    sandbox = Sandbox.current()
    _Server(HOST, sandbox.port("aws"), CallLog(sandbox).around(Application())).serve_forever()


if __name__ == "__main__":
    main()
