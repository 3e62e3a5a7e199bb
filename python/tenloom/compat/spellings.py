"""Old names, each with what it means today."""

MODULES = {
    "tenloom.tir": "tenloom.tirx",
    "tenloom.tir.schedule": "tenloom.s_tir.schedule",
    "tenloom.tir.ir_builder": "tenloom.compat.ir_builder",
    "tenloom.tirx.ir_builder": "tenloom.compat.ir_builder",
    "tenloom.script.tir": "tenloom.script.tirx",
    "tenloom.ir_builder": "tenloom.compat.ir_builder",
    "tenloom.ir_pass": "tenloom.compat.ir_pass",
    "tenloom.schedule": "tenloom.te.schedule",
    "tenloom.nd": "tenloom.compat.ndarray",
    "tenloom.ndarray": "tenloom.compat.ndarray",
    "tenloom.runtime.ndarray": "tenloom.compat.ndarray",
    "tenloom.contrib.util": "tenloom.contrib.utils",
}


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}.{name}" for name in names.split()}


NAMES = {
    "tenloom": {
        **_from(
            "te",
            "placeholder compute scan extern reduce_axis thread_axis var sum min max comm_reducer",
        ),
        **_from(
            "te", "create_schedule decl_tensor_intrin const if_then_else all any floordiv floormod"
        ),
        **_from(
            "te",
            "div truncdiv truncmod indexdiv indexmod min_value max_value abs power fmod "
            "popcount isnan",
        ),
        **_from(
            "te",
            "exp log sqrt rsqrt tanh sigmoid erf sin cos atan floor ceil trunc round nearbyint",
        ),
        **_from("tirx", "decl_buffer call_packed call_extern call_pure_extern"),
        "register_func": "register_global_func",
        "TVMError": "error.Error",
        "build_config": "compat.options.build_config",
    },
    "tenloom.te": {"size_var": "te.var"},
    "tenloom.tirx": {
        **_from("s_tir", "Schedule ScheduleError TensorIntrin IndexMap"),
        "Block": "tirx.SBlock",
        "SizeVar": "tirx.Var",
    },
    "tenloom.s_tir": {"BlockRV": "s_tir.SBlockRV"},
    "tenloom.s_tir.schedule": {"BlockRV": "s_tir.SBlockRV", "ScheduleError": "error.ScheduleError"},
    "tenloom.script.tirx": {
        "block": "script.tirx.sblock",
        "block_attr": "script.tirx.sblock_attr",
        "var": "compat.options.script_var",
    },
    "tenloom.runtime": {"NDArray": "runtime.Tensor", "PackedFunc": "runtime.Function"},
}

MEMBERS = {
    "Tensor": {"asnumpy": "numpy", "ctx": "device", "context": "device"},
    "Module": {"get_source": "inspect_source"},
    "Schedule": {"get_block": "get_sblock"},
}

# The module that registers each.
GLOBALS = {
    "test.op.InferTensorizeRegion": "tenloom.compat.test_globals",
    "test.op.MatchTensorizeBody": "tenloom.compat.test_globals",
}
