/* One vector vocabulary for every instruction set, chosen by the compiler's flags.
 *
 * The types are GNU vectors, so + - * / & | ^ << >> work on them. A function that takes `count` touches only that
 * many elements of memory, or a whole vector if `count` is larger. No pointer needs to be aligned. */
#pragma once

#include "lanes.h"
#include "bytes.h"
#include "bfloat16.h"
#include "dot.h"
#include "by_lane.h"
#include "byte_products.h"
