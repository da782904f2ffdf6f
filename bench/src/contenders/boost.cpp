// Boost.Bloom's layouts behind a C interface, for boost.rs. Each uses Boost's default hash and
// allocator, is sized by Boost's own model, and is driven through the bulk calls.

#include <boost/bloom.hpp>
#include <boost/version.hpp>

#include <cstddef>
#include <cstdint>
#include <iterator>

static_assert(BOOST_VERSION >= 109000, "the bulk calls need Boost 1.90 or later");

using std::size_t;
using std::uint32_t;
using std::uint64_t;

struct AnyFilter {
    virtual ~AnyFilter() = default;
    virtual uint64_t bits() const = 0;
    virtual void clear() = 0;
    virtual void insert(const uint64_t* keys, size_t count) = 0;
    virtual uint64_t lookup(const uint64_t* keys, size_t count) const = 0;
};

namespace {

using namespace boost::bloom;

template <size_t Blocks, class Subfilter>
struct Filter final : AnyFilter {
    filter<uint64_t, Blocks, Subfilter> inner;

    Filter(uint64_t capacity, double rate) : inner(capacity, rate) {}

    uint64_t bits() const override { return inner.capacity(); }

    void clear() override { inner.clear(); }

    void insert(const uint64_t* keys, size_t count) override { inner.insert(keys, keys + count); }

    uint64_t lookup(const uint64_t* keys, size_t count) const override {
        uint64_t found = 0;
        inner.may_contain(keys, keys + count, [&](uint64_t, bool answer) { found += answer; });
        return found;
    }
};

template <size_t Blocks, class Subfilter>
AnyFilter* make(uint64_t capacity, double rate) {
    return new Filter<Blocks, Subfilter>(capacity, rate);
}

struct Layout {
    const char* name;
    AnyFilter* (*make)(uint64_t capacity, double rate);
};

// The candidates for a rate of 1%, one or two from each family. Vector layouts with fewer than
// eight lanes are unaligned and all about as slow as the one here. Overlapping blocks (a stride of
// one byte) are slower than aligned ones, and miss the rate of their model.
const Layout layouts[] = {
    {"fast_multiblock32<7>", make<1, fast_multiblock32<7>>},
    {"fast_multiblock32<8>", make<1, fast_multiblock32<8>>},
    {"fast_multiblock64<8>", make<1, fast_multiblock64<8>>},
    {"multiblock<uint64_t, 5>", make<1, multiblock<uint64_t, 5>>},
    {"block<uint64_t, 5>", make<1, block<uint64_t, 5>>},
    {"block<uint64_t, 3>, two blocks", make<2, block<uint64_t, 3>>},
    {"block<uint64_t[8], 5>", make<1, block<uint64_t[8], 5>>},
};

}  // namespace

// Being noexcept, these abort if an allocation fails and never unwind into Rust.
extern "C" {

uint32_t boost_version() noexcept { return BOOST_VERSION; }

size_t boost_layout_count() noexcept { return std::size(layouts); }

const char* boost_layout_name(size_t layout) noexcept { return layouts[layout].name; }

AnyFilter* boost_new(size_t layout, uint64_t capacity, double rate) noexcept {
    return layouts[layout].make(capacity, rate);
}

void boost_delete(AnyFilter* any) noexcept { delete any; }

uint64_t boost_bits(const AnyFilter* any) noexcept { return any->bits(); }

void boost_clear(AnyFilter* any) noexcept { any->clear(); }

void boost_insert(AnyFilter* any, const uint64_t* keys, size_t count) noexcept {
    any->insert(keys, count);
}

uint64_t boost_lookup(const AnyFilter* any, const uint64_t* keys, size_t count) noexcept {
    return any->lookup(keys, count);
}
}
