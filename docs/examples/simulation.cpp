// A chain of masses on springs, in a field that only the host knows. The script gives the energy, and tensorc its
// gradient, through the host's operation too. c++ simulation.cpp $(pkg-config --cflags --libs tensorc)
#include <array>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <tensorc.h>

namespace {

constexpr int64_t count = 16;
using Vector = std::array<double, count>;

const char *const model = R"(
import mindspore as ms
from world import field

def energy(x):
    stretch = x[1:] - x[:-1] - 1.0
    return 2.0 * (stretch * stretch).sum() + field(x).sum()

energy_and_gradient = ms.jit(ms.value_and_grad(energy))
)";

// field(x) = 1 - cos(x), for each mass.
tc_status field_forward(tc_vm *vm, void *, const tc_value *arguments, int, tc_value *result) {
    Vector x;
    if (tc_status status = tc_read_tensor(vm, arguments[0], TC_FLOAT64, x.data(), count))
        return status;
    for (double &each : x)
        each = 1 - std::cos(each);
    return tc_new_tensor(vm, TC_FLOAT64, 1, &count, x.data(), result);
}

// The arguments are the input, the output and the output's gradient.
tc_status field_backward(tc_vm *vm, void *, const tc_value *arguments, int, tc_value *result) {
    Vector x, gradient;
    if (tc_status status = tc_read_tensor(vm, arguments[0], TC_FLOAT64, x.data(), count))
        return status;
    if (tc_status status = tc_read_tensor(vm, arguments[2], TC_FLOAT64, gradient.data(), count))
        return status;
    for (int i = 0; i < count; i++)
        gradient[i] *= std::sin(x[i]);
    return tc_new_tensor(vm, TC_FLOAT64, 1, &count, gradient.data(), result);
}

class Model {
  public:
    Model() {
        check(tc_open(&vm));
    }
    ~Model() {
        tc_close(vm);
    }
    Model(const Model &) = delete;
    Model &operator=(const Model &) = delete;

    void load(Vector &positions) {
        tc_value world, forward, backward, field;
        check(tc_new_function(vm, "field_forward", field_forward, nullptr, nullptr, &forward));
        check(tc_new_function(vm, "field_backward", field_backward, nullptr, nullptr, &backward));
        check(tc_new_operation(vm, "field", forward, backward, &field));
        check(tc_new_module(vm, "world", &world));
        check(tc_set_attribute(vm, world, "field", field));
        check(tc_run(vm, model));
        check(tc_get_global(vm, "energy_and_gradient", &function));
        check(tc_wrap_tensor(vm, TC_FLOAT64, 1, &count, nullptr, positions.data(), nullptr, nullptr, &input));
    }

    // The potential energy at the positions as they are now.
    double evaluate(Vector &gradient) {
        tc_value pair, first, second;
        double energy;
        check(tc_call(vm, function, &input, 1, &pair));
        check(tc_get_index(vm, pair, 0, &first));
        check(tc_get_index(vm, pair, 1, &second));
        check(tc_to_float(vm, first, &energy));
        check(tc_read_tensor(vm, second, TC_FLOAT64, gradient.data(), count));
        for (tc_value value : {pair, first, second})
            tc_release(vm, value);
        return energy;
    }

  private:
    void check(tc_status status) {
        if (status != TC_OK)
            throw std::runtime_error(tc_error_traceback(vm));
    }

    tc_vm *vm = nullptr;
    tc_value function = TC_NONE, input = TC_NONE;
};

} // namespace

// Velocity Verlet keeps the total energy only if the forces are the true gradient.
int main() try {
    constexpr double step = 0.005;
    Vector positions, velocities{}, gradient;
    for (int i = 0; i < count; i++)
        positions[i] = 1.1 * i;
    Model chain;
    chain.load(positions);
    double potential = chain.evaluate(gradient);
    for (int tick = 0; tick <= 1000; tick++) {
        double kinetic = 0;
        for (double velocity : velocities)
            kinetic += velocity * velocity / 2;
        if (tick % 250 == 0)
            std::printf("time %.2f: potential %7.3f, total %.3f\n", tick * step, potential, potential + kinetic);
        for (int i = 0; i < count; i++) {
            velocities[i] -= gradient[i] * step / 2;
            positions[i] += velocities[i] * step;
        }
        potential = chain.evaluate(gradient);
        for (int i = 0; i < count; i++)
            velocities[i] -= gradient[i] * step / 2;
    }
} catch (const std::exception &error) {
    std::fputs(error.what(), stderr);
    return 1;
}
