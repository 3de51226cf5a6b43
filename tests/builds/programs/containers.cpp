#include <callmon.h>

#include <vector>

__attribute__((noinline)) int element(const std::vector<int> &numbers, int index) {
    return numbers[index % numbers.size()];
}

int main(int argc, char **) {
    std::vector<int> numbers(argc + 9);
    int sum = 0;
    for (int i = 0; i < 1000; i++) sum += element(numbers, i);
    return sum;
}
