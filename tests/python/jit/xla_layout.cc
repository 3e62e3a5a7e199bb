// Compiles only if Tenloom's declarations agree with XLA's.
#include "xla.h"
#include "xla/ffi/api/c_api.h"

using namespace tenloom::python::xla;

#define SAME_PLACE(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(XLA_FFI_##Theirs, theirs))

static_assert(kMajorVersion == XLA_FFI_API_MAJOR);
static_assert(kMetadataExtension == XLA_FFI_Extension_Metadata);
static_assert(kInvalidArgument == XLA_FFI_Error_Code_INVALID_ARGUMENT);
static_assert(kExecute == XLA_FFI_ExecutionStage_EXECUTE);
SAME_PLACE(Version, major, Api_Version, major_version);
SAME_PLACE(Version, minor, Api_Version, minor_version);
SAME_PLACE(Metadata, version, Metadata, api_version);
SAME_PLACE(Metadata, traits, Metadata, traits);
SAME_PLACE(Extension, type, Metadata_Extension, extension_base.type);
SAME_PLACE(Extension, metadata, Metadata_Extension, metadata);
SAME_PLACE(Failure, message, Error_Create_Args, message);
SAME_PLACE(Failure, code, Error_Create_Args, errc);
SAME_PLACE(Api, version, Api, api_version);
SAME_PLACE(Api, create_error, Api, XLA_FFI_Error_Create);
SAME_PLACE(Buffer, data, Buffer, data);
SAME_PLACE(Buffer, rank, Buffer, rank);
SAME_PLACE(Buffer, shape, Buffer, dims);
SAME_PLACE(Array, count, Array, size);
SAME_PLACE(Array, items, Array, data);
SAME_PLACE(Attributes, items, Attrs, attrs);
SAME_PLACE(Buffers, count, Args, size);
SAME_PLACE(Buffers, items, Args, args);
SAME_PLACE(Frame, extensions, CallFrame, extension_start);
SAME_PLACE(Frame, api, CallFrame, api);
SAME_PLACE(Frame, stage, CallFrame, stage);
SAME_PLACE(Frame, inputs, CallFrame, args);
SAME_PLACE(Frame, outputs, CallFrame, rets);
SAME_PLACE(Frame, attributes, CallFrame, attrs);
SAME_PLACE(Buffers, items, Rets, rets);
