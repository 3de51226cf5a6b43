// The fast paths of `shadow_stack::cached` for the plain clocks, and of `arcs::count_cached` for
// -finstrument-functions. Each leaves everything unchanged on a miss.
//
// `cyg` is 1 for the hooks that are C calls with (function, site) in rdi and rsi. It is 0 for
// __fentry__ and __return__, whose registers are live, and so wait in the red zone.
// Throughout, r11 leads to the thread's `HookTls`, rcx is a frame and r8 a path's values.
//
// `summary` is 1 in the variants for a thread that summarizes, which follow `shadow_stack::frames`.
// They also use r9 and r10.

.macro save cyg
.if !\cyg
    mov [rsp - 8], rax
    mov [rsp - 16], rcx
    mov [rsp - 24], rdx
    mov [rsp - 32], r8
.endif
.endm

.macro restore cyg, summary=0
.if !\cyg
.if \summary
    mov r9, [rsp - 48]
    mov r10, [rsp - 56]
.endif
    mov rax, [rsp - 8]
    mov rcx, [rsp - 16]
    mov rdx, [rsp - 24]
    mov r8, [rsp - 32]
.endif
.endm

.macro finish_exit cyg, summary
    restore \cyg, \summary
.if !\cyg
    mov r11, [rsp - 40]
.endif
    ret
.endm

// With the hook state in r11d: continues only in this mode, and if the thread has synchronised.
.macro begin cyg, kind, state, otherwise, mismatch=9f
    cmp r11b, \kind
    jne \otherwise
    save \cyg
    mov eax, r11d
    mov r11, [rip + callmon_hook_tls@GOTTPOFF]
    cmp eax, fs:[r11 + \state]
    jne \mismatch
.endm

// Follows a mismatch in `begin`: continues only if the thread summarizes.
.macro begin_summary cyg
.if !\cyg
    mov [rsp - 48], r9
    mov [rsp - 56], r10
.endif
    or eax, {summarizing}
    cmp eax, fs:[r11 + {fast_state}]
    jne 9f
.endm

.macro handle_miss cyg, slow, summary=0
9:  restore \cyg, \summary
    jmp \slow
.endm

// Misses if the coarse clock has moved or the trace has no room.
.macro check_clock kind
.if \kind == {ticks}
    mov rdx, [rip + {tick_words}]
    mov rax, [rdx]
    shl rax, 32
    xor rax, [rdx + 8]
    cmp rax, fs:[r11 + {tick_token}]
    jne 9f
.elseif \kind == {traced}
    mov rax, fs:[r11 + {trace_next}]
    cmp rax, fs:[r11 + {trace_end}]
    jae 9f
.endif
.endm

.macro read_clock kind
.if \kind == {ticks}
    mov rax, fs:[r11 + {tick_ns}]
.else
    rdtsc
    shl rdx, 32
    or rax, rdx
.endif
.endm

// `ActiveStack::subtract_overhead`: subtracts the clock offset, with this hook's overhead, from rax.
.macro subtract_overhead cost, scratch
    mov \scratch, fs:[r11 + {record}]
    mov [\scratch + {clock}], rax
    mov rdx, fs:[r11 + \cost]
    add rdx, [\scratch + {clock_offset}]
    mov [\scratch + {clock_offset}], rdx
    sub rax, rdx
.endm

.macro next_slot retry
    cmp qword ptr [rax], 0
    je 9f
    sub rax, fs:[r11 + {slots}]
    add eax, {step}
    and eax, fs:[r11 + {mask}]
    add rax, fs:[r11 + {slots}]
    jmp \retry
.endm

// `HookContext::get_callee_id`, in r9.
.macro cyg_identity
    mov r9, rdi
    rol r9, 32
    xor r9, [rsp]
.endm

// Sets r10 to the arc from the top frame to the node in r8, or to 0 if that node is a path.
.macro find_summary_arc cyg
    xor r10d, r10d
    mov eax, [r8 + {parent_id}]
    cmp eax, fs:[r11 + {summary_root_id}]
    jne 22f
    mov r9, [rcx + {previous}]
    mov r9, [r9 + {node}]
.if \cyg
    imul rdx, rsi, {site_multiplier}
.else
    imul rdx, [rsp + 8], {site_multiplier}
.endif
    mov eax, r8d
    imul eax, r9d
    lea eax, [rax + 2 * rdx]
    and eax, fs:[r11 + {mask}]
    add rax, fs:[r11 + {slots}]
20: cmp rdx, [rax + 16]
    jne 21f
    cmp r9, [rax + 8]
    jne 21f
    cmp r8, [rax]
    jne 21f
    mov r10, [rax + {value}]
    // `record_stack_use`. A path's distance changes only on a miss.
    mov rdx, fs:[r11 + {summary_stack_base}]
    lea rax, [rsp + 8]
    sub rdx, rax
    cmp rdx, [r8 + {stack_bytes}]
    jbe 22f
    cmp rdx, {max_stack_bytes}
    jae 22f
    mov [r8 + {stack_bytes}], rdx
    jmp 22f
21: next_slot 20b
22:
.endm

// `charge_self_time` at the time in rax, for a frame that has an arc. Clobbers rdx and r8.
.macro charge_self_time frame
    mov r8, [\frame + {node}]
    mov rdx, [r8 + {open_since}]
    test rdx, rdx
    jz 23f
    mov qword ptr [r8 + {open_since}], 0
    sub rdx, rax
    sub [r8 + {total}], rdx
    mov r8, [\frame + {anchor}]
    test r8, r8
    jz 23f
    sub [r8 + {context_insensitive_time}], rdx
23:
.endm

// `ShadowStack::push` at the time in rax, with the arc or 0 in r10.
.macro push_summary
    mov r9, [rcx + {previous}]
    cmp qword ptr [r9 + {arc}], 0
    je 24f
    charge_self_time r9
24: mov r8, [rcx + {node}]
    mov rdx, r8
    test r10, r10
    cmovnz rdx, [r9 + {anchor}]
    mov r9, [r8 + {summary}]
    cmovnz r9, r8
    mov [rcx + {arc}], r10
    mov [rcx + {anchor}], rdx
    mov qword ptr [rcx + {outermost_of}], 0
    mov fs:[r11 + {top}], rcx
    inc qword ptr [r8]
    mov [r8 + {open_since}], rax
    test r10, r10
    jz 25f
    inc qword ptr [r10]
    // `mark_outermost`, with the function's summary node in r9.
25: test r9, r9
    jz 26f
    cmp qword ptr [r9 + {summary}], 0
    jne 26f
    mov qword ptr [r9 + {summary}], 1
    mov [rcx + {outermost_of}], r9
    test r10, r10
    jz 26f
    mov [r10 + {arc_open_since}], rax
26:
.endm

// `ShadowStack::pop` at the time in rax. Continues at `path` if the frame has no arc, and else
// leaves the call's duration in rax and its node in r8.
.macro pop_summary path
    mov r10, [rcx + {arc}]
    mov r9, [rcx + {outermost_of}]
    test r9, r9
    jz 24f
    mov qword ptr [r9 + {summary}], 0
    test r10, r10
    jz \path
    mov qword ptr [r10 + {arc_open_since}], 0
    mov rdx, rax
    sub rdx, [rcx + {start}]
    add [r10 + {arc_total}], rdx
24: test r10, r10
    jz \path
    charge_self_time rcx
    mov r8, [rcx + {node}]
    mov r10, [rcx + {start}]
    lea rdx, [rcx - {frame_size}]
    cmp rdx, [rcx + {previous}]
    je 25f
    mov rdx, [rcx + {previous}]
25: mov fs:[r11 + {top}], rdx
    cmp qword ptr [rdx + {arc}], 0
    je 26f
    mov rdx, [rdx + {node}]
    mov [rdx + {open_since}], rax
26: sub rax, r10
.endm

.macro timed_entry cyg, kind, cost, slow, summary
    check_clock \kind
    mov rcx, fs:[r11 + {top}]
    mov rdx, [rcx + {sp}]
    lea r8, [rsp + 8]
    sub rdx, r8
.if \cyg
    imul r8, rsi, {site_multiplier}
    cyg_identity
    mov eax, r9d
.else
    imul r8, [rsp + 8], {site_multiplier}
    mov eax, [rsp]
.endif
    add rdx, r8
    imul eax, [rcx + {node}]
    lea eax, [rax + 2 * rdx]
    and eax, fs:[r11 + {mask}]
    add rax, fs:[r11 + {slots}]
2:  cmp rdx, [rax + 16]
    jne 3f
    mov r8, [rcx + {node}]
    cmp r8, [rax + 8]
    jne 3f
.if \cyg
    cmp r9, [rax]
.else
    mov r8, [rsp]
    cmp r8, [rax]
.endif
    jne 3f
    // The next frame nearly always lies next in memory. Guessing so keeps its load off the
    // chain that each hook waits for.
    add rcx, {frame_size}
    cmp rcx, [rcx - {frame_size} + {next}]
    jne 4f
5:  mov r8, [rax + {value}]
.if \summary
    find_summary_arc \cyg
.endif
    mov [rcx + {node}], r8
    lea rax, [rsp + 8]
    mov [rcx + {sp}], rax
    mov rax, [rsp]
    mov [rcx + {hook}], rax
.if \cyg
    mov [rcx + {exit_key}], rdi
    mov [rcx + {site}], rsi
.else
    mov rax, [rsp + 8]
    mov [rcx + {exit_key}], rax
    mov [rcx + {site}], rax
.endif
    read_clock \kind
.if \kind == {traced}
    mov [rcx + {raw_start}], rax
    mov [r8 + {opened_at}], rax
.endif
.if \cyg
    subtract_overhead \cost, r9
.else
    subtract_overhead \cost, r8
    mov r8, [rcx + {node}]
.endif
    mov [rcx + {start}], rax
.if \summary
    push_summary
.else
    mov fs:[r11 + {top}], rcx
    // Last, since later loads may wait for a store whose address comes this late.
    inc qword ptr [r8]
    mov [r8 + {open_since}], rax
.endif
    restore \cyg, \summary
    ret
3:  next_slot 2b
4:  mov rcx, [rcx - {frame_size} + {next}]
    test rcx, rcx
    jnz 5b
    handle_miss \cyg, \slow, \summary
.endm

.macro timed_exit cyg, kind, cost, slow, summary
    check_clock \kind
    read_clock \kind
    mov rcx, fs:[r11 + {top}]
    lea rdx, [rsp + 8]
.if \cyg
    cmp rdi, [rcx + {exit_key}]
    jne 9f
    mov r8, [rcx + {node}]
    sub rdx, [rcx + {sp}]
    cmp rdx, [r8 + {exit_offset}]
    jne 7f
2:
.else
    cmp rdx, [rcx + {sp}]
    jne 9f
    mov rdx, [rdx]
    cmp rdx, [rcx + {exit_key}]
    jne 9f
.endif
.if \kind == {traced}
    mov rdx, rax
    sub rdx, [rcx + {raw_start}]
    cmp rdx, fs:[r11 + {trace_min}]
    jb 3f
    mov r8, fs:[r11 + {trace_next}]
    cmp r8, fs:[r11 + {trace_end}]
    jae 3f
    mov [r8 + 16], rdx
    lea rdx, [r8 + 24]
    mov fs:[r11 + {trace_next}], rdx
    mov rdx, [rcx + {raw_start}]
    mov [r8 + 8], rdx
    mov rdx, [rcx + {node}]
    mov edx, [rdx + {id}]
    mov [r8], rdx
3:
.endif
    subtract_overhead \cost, r8
.if \summary
    pop_summary 27f
    jmp 28f
.endif
27: mov r8, [rcx + {node}]
    sub rax, [rcx + {start}]
    mov qword ptr [r8 + {open_since}], 0
    lea rdx, [rcx - {frame_size}]
    cmp rdx, [rcx + {previous}]
    jne 8f
4:  mov fs:[r11 + {top}], rdx
    add [r8 + {total}], rax
28: cmp rax, [r8 + {min}]
    jl 6f
5:  cmp rax, [r8 + {max}]
    jg 1f
    finish_exit \cyg, \summary
6:  mov [r8 + {min}], rax
    jmp 5b
1:  mov [r8 + {max}], rax
    finish_exit \cyg, \summary
8:  mov rdx, [rcx + {previous}]
    jmp 4b
.if \cyg
7:  test rdx, rdx
    jz 2b
.endif
    handle_miss \cyg, \slow, \summary
.endm

.macro counted_entry slow, otherwise
    begin 1, {sampled}, {state}, \otherwise
    cyg_identity
    mov eax, r9d
    imul eax, esi
    and eax, fs:[r11 + {mask}]
    add rax, fs:[r11 + {slots}]
2:  cmp r9, [rax]
    jne 3f
    cmp rsi, [rax + 8]
    jne 3f
    mov rax, [rax + {value}]
    inc qword ptr [rax]
    ret
3:  next_slot 2b
    handle_miss 1, \slow
.endm

.macro routine name, path, cyg, cost, slow
.p2align 6
.globl \name
.hidden \name
.type \name, @function
\name:
    .cfi_startproc
.ifc \name, callmon_fast_return
    mov [rsp - 40], r11
.endif
    mov r11d, [rip + {hook_page}]
.ifc \name, callmon_fast_cyg_enter
    counted_entry \slow, 10f
.endif
10: begin \cyg, {ticks}, {fast_state}, 11f, 13f
    \path \cyg, {ticks}, \cost, \slow, 0
11: begin \cyg, {cycles}, {fast_state}, 12f, 14f
    \path \cyg, {cycles}, \cost, \slow, 0
12: begin \cyg, {traced}, {fast_state}, \slow
    \path \cyg, {traced}, \cost, \slow, 0
13: begin_summary \cyg
    \path \cyg, {ticks}, \cost, \slow, 1
14: begin_summary \cyg
    \path \cyg, {cycles}, \cost, \slow, 1
    .cfi_endproc
.size \name, . - \name
.endm

.pushsection callmon_hooks, "ax", @progbits
routine callmon_fast_cyg_enter, timed_entry, 1, {cyg_entry_cost}, {cyg_enter_slow_path}
routine callmon_fast_cyg_exit, timed_exit, 1, {cyg_exit_cost}, {cyg_exit_slow_path}
routine callmon_fast_fentry, timed_entry, 0, {fentry_cost}, {fentry_slow_path}
routine callmon_fast_return, timed_exit, 0, {return_cost}, {return_slow_path}
// Whatever stub comes next starts on a line.
.p2align 6
.popsection
