static volatile long counter;

__attribute__((noinline)) void library_leaf(long count) { counter += count; }
void library_entry(long count) { library_leaf(count + 1); }
