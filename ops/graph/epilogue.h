/* A group that follows a convolution may be no more than its epilogue (device/window.h), and then needs no kernel.
 *
 * This is not a row of the rewrite table, for two reasons. Only the plan knows that nothing else wants the plain
 * convolution, which would else be computed twice. And only a run knows which operands have one value for each channel.
 */
#pragma once

#include "ops/device/window.h"

/* `inputs` are the group's, as they broadcast against `convolved`, which is input number `own` and has its channels on
 * the last axis. False if the group does more than an epilogue can. */
bool epilogue_match(const Group *group, const Operand inputs[], int own, Epilogue *epilogue);
