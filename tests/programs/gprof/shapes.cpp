// Templates, lambdas, operators and standard containers, whose names gprof demangles.
#include <algorithm>
#include <array>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace geo {
struct Shape {
    virtual ~Shape() = default;
    virtual double area() const = 0;
};

struct Square : Shape {
    double side;
    explicit Square(double side) : side(side) {}
    double area() const override { return side * side; }
    Square operator/(double divisor) const { return Square(side / divisor); }
};

template <typename T, std::size_t N> T sum(const std::array<T, N> &values) {
    T total{};
    for (const T &value : values)
        total += value;
    return total;
}
} // namespace geo

namespace {
std::string label(int number) { return "shape " + std::to_string(number % 50); }
} // namespace

int main() {
    std::vector<std::unique_ptr<geo::Shape>> shapes;
    std::map<std::string, double> areas;
    for (int i = 0; i < 4000; i++) {
        shapes.push_back(std::make_unique<geo::Square>(geo::Square(i * 7919 % 1000) / 2));
        areas[label(i)] += shapes.back()->area();
    }
    std::sort(shapes.begin(), shapes.end(), [](auto &a, auto &b) { return a->area() < b->area(); });
    std::function<double(int)> total = [&](int i) { return areas[label(i)]; };
    std::printf("%g\n", geo::sum(std::array<double, 2>{total(1), total(2)}));
}
