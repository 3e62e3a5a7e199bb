"""TVM's older names of modules, functions and members, each with its equivalent in Tenloom."""

import ctypes
import importlib
from collections.abc import Callable
from operator import attrgetter
from typing import Any

_GROUPS_OF_OPERATORS = """
    base binary create datatype index linear_algebra manipulate mask qdq sampling search set sorting
    statistical ternary unary
"""

_TARGETS_OF_TOPI = "generic x86 arm_cpu cuda gpu hls mali bifrost adreno intel_graphics rocm opengl"

# TVM has a module for each family of operators, and often a function of the same name.
_FILES_OF_TOPI = "einsum scatter scatter_elements searchsorted sort tensor unique"
_FILES_OF_NN = """
    batch_matmul batch_norm batch_to_space_nd conv1d conv1d_transpose conv2d conv2d_transpose conv3d
    conv3d_transpose dense depth_to_space depthwise_conv2d dilate elemwise flatten group_norm
    instance_norm layer_norm local_response_norm loss mapping pad rms_norm softmax space_to_batch_nd
    space_to_depth upsampling
"""

_MODULES = {
    "tir": "tirx",
    "tir.schedule": "s_tir.schedule",
    "tir.ir_builder": "_compat.ir_builder",
    "tirx.ir_builder": "_compat.ir_builder",
    "script.tir": "script.tirx",
    "ir_builder": "_compat.ir_builder",
    "ir_pass": "_compat.ir_pass",
    "schedule": "te.schedule",
    "tensor": "te.tensor",
    "intrin": "tirx.op",
    "expr": "_compat.nodes",
    "stmt": "_compat.nodes",
    "make": "_compat.nodes",
    "container": "ir",
    "ir.container": "ir",
    "transform": "ir.transform",
    "module": "_compat.module",
    "nd": "_compat.ndarray",
    "ndarray": "_compat.ndarray",
    "runtime.ndarray": "_compat.ndarray",
    "contrib.util": "contrib.utils",
    "contrib.graph_runtime": "_compat.graph_executor",
    "contrib.graph_executor": "_compat.graph_executor",
    **{f"support.{name}": f"contrib.{name}" for name in ("utils", "cc", "clang")},
    **{f"topi.{name}": "topi" for name in _FILES_OF_TOPI.split()},
    **{f"topi.nn.{name}": "topi.nn" for name in _FILES_OF_NN.split()},
    "topi.util": "topi.utils",
    "topi.nn.util": "topi._layout",
    "topi.nn.utils": "topi._layout",
    **{f"topi.{name}": "_compat.schedules" for name in _TARGETS_OF_TOPI.split()},
    "contrib.pickle_memoize": "_compat.suite_tools",
    "_ffi": "_compat.ffi",
    "_ffi.runtime_ctypes": "runtime",
    "_ffi.base": "_compat.suite_tools",
    "ffi": "_compat.ffi",
    "driver": "_compile",
    "ir.op": "ir",
    "ir.base": "ir._reflection",
    "tirx.analysis": "_compat.nodes",
    "tir.analysis": "_compat.nodes",
    "topi.testing": "_compat.topi_testing",
    "script.relax": "relax.script",
    "script.parser": "script",
    "script.parser.ir": "script.ir",
    "script.parser.tir": "script.tirx",
    "script.parser.tirx": "script.tirx",
    "script.parser.relax": "relax.script",
    "relax.ty": "relax.type",
    "relax.struct_info": "relax.type",
    **{f"relax.op.{name}": "relax.op" for name in _GROUPS_OF_OPERATORS.split()},
    "relax.transform.transform": "relax.transform",
    "relax.frontend.common": "relax.frontend",
    "relax.frontend.nn.visitor": "relax.frontend.nn.core",
    "relax.training.setup_trainer": "relax.training.trainer",
    "runtime.vm": "relax.vm",
    "runtime.relax_vm": "relax.vm",
    "runtime.container": "runtime",
    "dlight": "relax._dlight",
    "s_tir.dlight": "relax._dlight",
}
MODULES = {f"tenloom.{old}": f"tenloom.{current}" for old, current in _MODULES.items()}


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}.{name}" for name in names.split()}


_DEVICES = {
    **_from("_compat.forms", "metal vulkan vpi ext_dev hexagon"),
    "rocm": "runtime.rocm",
    "cl": "runtime.opencl",
    "gpu": "runtime.cuda",
    "context": "runtime.device",
}

_RELAX_TYPES = {
    **{
        f"{kind}StructInfo": f"relax.type.{kind}Type"
        for kind in ("Tensor", "Tuple", "Shape", "Func", "Prim")
    },
    "StructInfo": "relax.type.Type",
    "ObjectStructInfo": "relax.type.AnyType",
    "ObjectType": "relax.type.AnyType",
}

_SHORT_DTYPES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "boolean": "bool",
}

NAMES = {
    "tenloom": {
        **_from("te", "placeholder compute scan extern reduce_axis thread_axis var tag_scope"),
        **_from("te", "sum min max comm_reducer create_schedule decl_tensor_intrin const"),
        **_from("te", "if_then_else all any floordiv floormod div truncdiv truncmod indexdiv"),
        **_from("te", "indexmod min_value max_value abs power fmod popcount isnan exp log sqrt"),
        **_from("te", "rsqrt tanh sigmoid erf sin cos atan floor ceil trunc round nearbyint"),
        **_from("tirx", "decl_buffer call_packed call_extern call_pure_extern trace"),
        **_from("ir", "save_json load_json Range"),
        **_from("_compat.forms", "float32 int32 int8 handle"),
        **_DEVICES,
        **_from("_compat.intrinsics", "call_intrin register_intrin_rule"),
        "call_pure_intrin": "_compat.intrinsics.call_intrin",
        "select": "tirx.Select",
        "convert": "ir.attrs.as_nodes",
        "get_env_func": "ir.EnvFunc",
        "register_func": "register_global_func",
        "DataTypeCode": "_compat.forms.DataTypeCode",
        "TVMError": "error.Error",
        "build_config": "_compat.options.build_config",
    },
    "tenloom.te": {"size_var": "te.var", **_from("tirx", "CommReducer Reduce trace")},
    "tenloom.ir": {
        **_from("tirx.expr", "PrimExpr Op"),
        **_from("relax.expr", "Call Constant Expr StringImm Tuple TupleGetItem Var"),
        **_from("relax.type", "FuncType PrimType TupleType Type VDevice"),
        "GenericConst": "relax.expr.Constant",
        "RelaxExpr": "relax.expr.Expr",
        **_from("_compat.intrinsics", "register_intrin_lowering register_op_attr"),
    },
    "tenloom.relax": _RELAX_TYPES,
    "tenloom.relax.type": _RELAX_TYPES,
    "tenloom.te.schedule": {
        "Buffer": "tirx.Buffer",
        "IterVar": "tirx.IterVar",
        **_from("_compat.schedules", "AutoInlineInjective"),
    },
    "tenloom.testing": _from(
        "_compat.suite_tools", "assert_prim_expr_equal requires_cudnn requires_x86"
    ),
    "tenloom.tirx": {
        **_from("s_tir", "Schedule ScheduleError TensorIntrin IndexMap"),
        "build": "build",
        "Block": "tirx.SBlock",
        "SizeVar": "tirx.Var",
        "call_intrin": "_compat.intrinsics.call_intrin",
        "tvm_call_packed": "tirx.call_packed",
        **_from("_compat.nodes", "AttrStmt Load Store"),
        **_from("_compat.script_forms", "vectorlow vectorhigh vectorcombine"),
        "LetStmt": "tirx.Bind",
        "address_of": "script.tirx.address_of",
        "convert": "ir.attrs.as_nodes",
    },
    "tenloom.s_tir": {"BlockRV": "s_tir.SBlockRV"},
    "tenloom.s_tir.schedule": {"BlockRV": "s_tir.SBlockRV", "ScheduleError": "error.ScheduleError"},
    "tenloom.script.tirx": {
        "block": "script.tirx.sblock",
        "block_attr": "script.tirx.sblock_attr",
        **_from("_compat.script_forms", "var LetStmt Assert Call"),
        **_from("_compat.script_forms", "vectorlow vectorhigh vectorcombine"),
        **_from("tirx", "BufferLoad CommReducer IterVar Let Reduce Var"),
        **{short: f"script.tirx.{dtype}" for short, dtype in _SHORT_DTYPES.items()},
        "bind": "_compat.script_forms.LetStmt",
        "Bind": "_compat.script_forms.LetStmt",
        "fabs": "tirx.abs",
        "fma": "script.tirx.muladd",
        "Range": "ir.Range",
        "call_intrin": "_compat.intrinsics.call_intrin",
        "tvm_call_packed": "tirx.call_packed",
    },
    "tenloom.runtime": {
        **_DEVICES,
        **_from("_compat.ffi", "Object String"),
        "DataTypeCode": "_compat.forms.DataTypeCode",
        "ShapeTuple": "runtime.Shape",
        "NDArray": "runtime.Tensor",
        "PackedFunc": "runtime.Function",
        "const": "tirx.const",
    },
    "tenloom._compat.ndarray": _DEVICES,
    "tenloom.target": {
        "create": "_compat.forms.create_target",
        "current_target": "_compat.forms.current_target",
        "cuda": "_compat.forms.cuda_target",
        "rocm": "_compat.forms.rocm_target",
    },
    "tenloom.contrib.cudnn": _from(
        "_compat.cudnn", "conv2d_forward conv2d_output_shape conv2d_w_shape"
    ),
    "tenloom.topi": {
        **_from("topi.utils", "get_const_tuple"),
        "tensor_size": "topi.ndarray_size",
        "index_tensor": "topi.adv_index",
    },
    "tenloom.topi.nn": {
        **_from("_compat.forms", "pool"),
        **_from("topi", "add concatenate strided_slice"),
        **_from("topi.utils", "equal_const_int get_const_int get_const_tuple simplify"),
        **_from("topi._layout", "get_pad_tuple1d get_pad_tuple3d"),
    },
}


def _ffi_token(value: Any) -> Callable[[], Any]:
    return lambda: importlib.import_module("tenloom._compat.real_ffi").token_of(value)


def _flat_index(access: Any) -> Any:
    first, *rest = access.indices or [0]
    for index, extent in zip(rest, access.buffer.shape[1:], strict=True):
        first = first * extent + index
    return first


_FLAT_ACCESS: dict[str, Callable[[Any], Any]] = {
    "buffer_var": attrgetter("buffer.data"),
    "index": _flat_index,
}

MEMBERS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "For": {"for_type": attrgetter("kind")},
    "BufferLoad": _FLAT_ACCESS,
    "BufferStore": _FLAT_ACCESS,
    "Call": {"name": lambda call: str(call.op)},
    "PrimFunc": {"__tvm_ffi_object__": _ffi_token},
    "IRModule": {"__tvm_ffi_object__": _ffi_token},
    "Expr": {"__tvm_ffi_object__": _ffi_token},
    "PrimExpr": {"ty": lambda e: importlib.import_module("tenloom.relax").PrimType(e.dtype)},
    "Node": {"handle": lambda node: ctypes.c_void_p(node._address)},
    "Tensor": {
        "asnumpy": attrgetter("numpy"),
        "ctx": attrgetter("device"),
        "context": attrgetter("device"),
        "to_dlpack": attrgetter("__dlpack__"),
    },
    "Device": {
        "device_type": lambda device: device.dlpack_device_type(),
        "device_id": lambda device: device.index,
    },
    "DeviceSource": {
        "get_source": attrgetter("inspect_source"),
        "type_key": attrgetter("kind"),
        "save": attrgetter("write_to_file"),
    },
    "Module": {
        "get_source": attrgetter("inspect_source"),
        "imported_modules": attrgetter("imports"),
        "type_key": attrgetter("kind"),
        "save": attrgetter("write_to_file"),
        "entry_func": lambda module: module[module.entry_name],
    },
    "Schedule": {"get_block": attrgetter("get_sblock")},
    "Target": {
        "thread_warp_size": lambda target: target._resolved().warp_size,
        "target_name": attrgetter("kind.name"),
        "options": lambda target: str(target).split()[1:],
        "device_name": lambda target: target.attrs.get("device", ""),
    },
}

# For each prefix, the module that declares the global functions and the records with such names.
DECLARED_BY = {
    **dict.fromkeys(
        ["test.op.", "attrs.TestAttrs", "_save_param_dict", "tvm.relay.", "nnvm.compiler."],
        "tenloom._compat.declarations",
    ),
    "tvm.contrib.nnpack.": "tenloom.contrib.nnpack",
    "relax.": "tenloom.relax",
    "vm.builtin.": "tenloom.relax",
}
