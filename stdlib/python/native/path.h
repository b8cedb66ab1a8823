/* How a script's value becomes a path that the system may be given. Every use of the file system starts here. */
#pragma once

#include "vm/types/types.h"

/* The bytes of a str, a bytes or an os.PathLike. Raises PermissionError unless the host has granted files. */
Bytes *path_from_value(VM *vm, Value value);
/* The same for reading, which in a bundle needs no grant. Without one, the caller must not look on the disk. */
Bytes *readable_path_from_value(VM *vm, Value value);
/* Raises PermissionError unless the host grants files. */
MUST_CHECK bool require_files(VM *vm);
