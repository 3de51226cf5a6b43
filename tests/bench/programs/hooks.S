/* The floors that callmon is measured against, on x86-64: hooks that only return (HOOKS_empty),
 * and hooks that only read the cycle counter (HOOKS_clock). Both keep glibc's profiler off. */

.macro function name
        .globl \name
        .type \name, @function
        .p2align 4
\name:
.endm

/* Compilers call these like C functions. */
.irp name, __cyg_profile_func_enter, __cyg_profile_func_exit
function \name
#ifdef HOOKS_clock
        rdtsc
#endif
        ret
.endr

/* Arguments or results are live in rax and rdx around these. */
.irp name, mcount, __fentry__, __return__
function \name
#ifdef HOOKS_clock
        push %rax
        push %rdx
        rdtsc
        pop %rdx
        pop %rax
#endif
        ret
.endr

.irp name, __monstartup, _mcleanup
function \name
        ret
.endr

        .section .note.GNU-stack, "", @progbits
