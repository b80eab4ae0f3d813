// Times each turn with the interpreter's lock, on the CPU clock of the thread that has it.
// CPython signals one condition when a thread has taken the lock, and another when it drops it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

double lock_held, lock_longest;
static pthread_cond_t *taken, *dropped;
static __thread pthread_cond_t *last;
static __thread double since;

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

// To be called just after the lock was taken, and just after it was dropped.
void learn_taken(void) { taken = last; }
void learn_dropped(void) { dropped = last; }

int pthread_cond_signal(pthread_cond_t *condition) {
    static int (*original)(pthread_cond_t *);
    if (!original) original = dlsym(RTLD_NEXT, "pthread_cond_signal");
    last = condition;
    if (condition == taken) since = thread_seconds();
    if (condition == dropped && since) {  // the lock's own mutex guards these sums
        double turn = thread_seconds() - since;
        lock_held += turn;
        if (turn > lock_longest) lock_longest = turn;
    }
    return original(condition);
}
