"""The hooks in other libraries cost a program nothing that does not use them."""

import inspect
import types

from feedline._frameworks import _hooks
from support import finish, python


def test_a_loader_imports_no_framework_and_a_missing_one_stays_missing(tmp_path):
    (tmp_path / "transformers").mkdir()
    (tmp_path / "transformers" / "trainer.py").write_text("class Trainer: ...")
    code = """
        import importlib.util
        list(zip(range(3), fl.Loader(fl.Dataset.from_arrays(([1, 2],)), 1).cycle()))
        print(sorted({"torch", "accelerate", "transformers"} & set(sys.modules)))
        sys.path[:] = [sys.argv[1], *(one for one in sys.path if "site-packages" not in one)]
        import transformers.trainer
        print(importlib.util.find_spec("accelerate"))
    """
    assert finish(python(code, tmp_path))[0] == "[]\nNone\n"


def test_an_intercepted_function_keeps_its_signature_under_every_name():
    def plain(a: int, b=2, *, c=3):
        return a, b, c

    def closure(a, b=2):
        return plain(a, b)

    library = types.SimpleNamespace(plain=plain, closure=closure)
    signatures = [inspect.signature(one) for one in vars(library).values()]
    for name in vars(library):
        _hooks.intercept(library, name, lambda original, *given, **named: [original(*given, **named)])
    assert (plain(1, c=5), library.closure(1)) == ([(1, 2, 5)], [[(1, 2, 3)]])
    assert [inspect.signature(one) for one in vars(library).values()] == signatures
