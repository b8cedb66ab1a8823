/* `types.MappingProxyType`: a view of a mapping that cannot change it. A class shows its dict through one. */
#pragma once

#include "vm/vm.h"

extern const TypeSpec mapping_proxy_type;

Value mapping_proxy_new(VM *vm, Value mapping);
