// Every operator, with the functions that build it. Unless one says otherwise, an axis may be negative.
#pragma once

#include "ir/builder.h"
#include "ir/ops/attention.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/matmul.h"
#include "ir/ops/movement.h"
#include "ir/ops/norms.h"
#include "ir/ops/recurrent.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/sizes.h"
#include "ir/ops/windows.h"
