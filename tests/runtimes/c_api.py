"""Runs requests through libtensorflow's C API, as TF-Serving's C++ runtime would load them."""

import ctypes as c
import json
import sys

DOUBLE, STRING, STRING_BYTES = 2, 7, 24
POINTER = c.c_void_p


class Output(c.Structure):
    _fields_ = (("operation", POINTER), ("index", c.c_int))


def call(name, *arguments, returns=POINTER):
    function = getattr(library, name)
    function.restype = returns
    result = function(*arguments)
    return POINTER(result) if returns is POINTER else result


def check(status):
    if call("TF_GetCode", status, returns=c.c_int):
        sys.exit(call("TF_Message", status, returns=c.c_char_p).decode())


def tensor(values):
    is_text = isinstance(values[0], str)
    size = c.c_size_t(len(values) * (STRING_BYTES if is_text else 8))
    made = call(
        "TF_AllocateTensor", STRING if is_text else DOUBLE, (c.c_int64 * 1)(len(values)), 1, size
    )
    start = call("TF_TensorData", made).value
    if not is_text:
        c.memmove(start, (c.c_double * len(values))(*values), size)
    for index, text in enumerate(values if is_text else ()):
        cell = POINTER(start + index * STRING_BYTES)
        call("TF_StringInit", cell)
        call("TF_StringCopy", cell, text.encode(), c.c_size_t(len(text.encode())))
    return made


def run(path, feeds, fetches):
    status, graph, tags = call("TF_NewStatus"), call("TF_NewGraph"), (c.c_char_p * 1)(b"serve")
    options = call("TF_NewSessionOptions")
    session = call(
        "TF_LoadSessionFromSavedModel", options, None, path.encode(), tags, 1, graph, None, status
    )
    check(status)

    def ports(names):
        parts = [name.rpartition(":") for name in names]
        found = [
            Output(call("TF_GraphOperationByName", graph, n.encode()), int(i)) for n, _, i in parts
        ]
        return (Output * len(found))(*found)

    inputs, outputs = (
        (POINTER * len(feeds))(*map(tensor, feeds.values())),
        (POINTER * len(fetches))(),
    )
    arguments = ports(feeds), inputs, len(feeds), ports(fetches), outputs, len(fetches)
    call("TF_SessionRun", session, None, *arguments, None, 0, None, status)
    check(status)
    counts = [call("TF_TensorElementCount", POINTER(each), returns=c.c_int64) for each in outputs]
    starts = [call("TF_TensorData", POINTER(each)).value for each in outputs]
    return [list((c.c_double * n).from_address(at)) for n, at in zip(counts, starts, strict=True)]


if __name__ == "__main__":
    library = c.CDLL(sys.argv[1])
    json.dump([run(**job) for job in json.load(sys.stdin)], sys.stdout)
