/* How many threads the command can keep busy. */
#pragma once

/* The processors that this process may run on, or fewer if a container's quota would only throttle more threads. */
int processor_count(void);

/* The strictest CPU quota on a process, in processors and rounded up, or INT_MAX if it has none. `membership` is the
 * file that lists its control groups, and `mount` the folder of those. */
int processor_quota(const char *membership, const char *mount);
