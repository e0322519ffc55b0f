import kbench


def test_dir_lists_the_functions_that_are_imported_on_use():
    assert {"run", "compare", "load", "InputError", "__version__"} <= set(dir(kbench))
