"""A small Open Inference Protocol server on loopback, which misbehaves on request."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

LENGTH = "Inference-Header-Content-Length"
DTYPES = {
    **{name.upper(): name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
    **{f"FP{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BOOL": "bool",
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, body, status=200, **headers):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.requests.append(self)
        if self.server.hides_metadata:
            self.send(b"<html>Not here</html>", 404)
            return
        extensions = ["binary_tensor_data"] if self.server.binary else []
        self.send(json.dumps({"name": "mock", "extensions": extensions}).encode())

    def do_POST(self):
        self.server.requests.append(self)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        at = int(self.headers.get(LENGTH, len(body)))
        request, inputs = json.loads(body[:at]), []
        for each in request["inputs"]:
            dtype = DTYPES[each["datatype"]]
            if "data" in each:
                array = np.array(each["data"], dtype)
            else:
                size = each["parameters"]["binary_data_size"]
                array, at = np.frombuffer(body[at : at + size], dtype), at + size
            inputs.append(array.reshape(each["shape"]))

        outputs, raw = [], b""
        pairs = zip(request["outputs"], self.server.compute(inputs), strict=True)
        for asked, array in reversed(list(pairs)):
            output = {"name": asked["name"], "shape": array.shape}
            output["datatype"] = DATATYPES[array.dtype.name]
            if asked.get("parameters", {}).get("binary_data"):
                output["parameters"] = {"binary_data_size": array.nbytes}
                raw += array.tobytes()
            else:
                output["data"] = array.tolist()
            outputs.append(output)
        (self.server.fault or Handler.reply)(self, outputs, raw)

    def reply(self, outputs, raw):
        text = json.dumps({"outputs": outputs}).encode()
        self.send(text + raw, **({LENGTH: len(text)} if raw else {}))


class Server(ThreadingHTTPServer):
    """`compute` maps a list of inputs to a list of outputs. A `fault` replaces Handler.reply."""

    def __init__(self, compute, binary=False, certificate=None, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.compute, self.binary, self.fault, self.requests = compute, binary, None, []
        self.stopping, self.hides_metadata = threading.Event(), False
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://127.0.0.1:{self.server_port}/v2/models/m"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        """Deputy hangs up on replies that it does not like."""

    def server_close(self):
        self.stopping.set()
        self.shutdown()
        super().server_close()
