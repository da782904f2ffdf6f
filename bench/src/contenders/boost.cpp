// Boost.Bloom's layouts behind a C interface, for boost.rs. Each uses Boost's default hash and
// allocator, is sized by Boost's own model, and is driven through the bulk calls.

#include <boost/bloom.hpp>
#include <boost/version.hpp>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>

static_assert(BOOST_VERSION >= 109000, "the bulk calls need Boost 1.90 or later");

using std::size_t;
using std::uint32_t;
using std::uint64_t;

struct AnyFilter {
    virtual ~AnyFilter() = default;
    virtual uint64_t bits() const = 0;
    virtual void clear() = 0;
    virtual void insert(const void* keys, size_t count) = 0;
    virtual uint64_t lookup(const void* keys, size_t count) const = 0;
};

namespace {

using namespace boost::bloom;

// Rust's `&str`, hashed as Boost hashes a string.
struct Text {
    const char* start;
    size_t length;
};

struct TextHash : boost::hash<std::string_view> {
    using is_avalanching = boost::hash_is_avalanching<boost::hash<std::string_view>>;

    size_t operator()(Text text) const {
        return boost::hash<std::string_view>::operator()({text.start, text.length});
    }
};

template <class Key, class Hash, size_t Blocks, class Subfilter>
struct Filter final : AnyFilter {
    filter<Key, Blocks, Subfilter, 0, Hash> inner;

    Filter(uint64_t capacity, double rate) : inner(capacity, rate) {}

    uint64_t bits() const override { return inner.capacity(); }

    void clear() override { inner.clear(); }

    void insert(const void* keys, size_t count) override {
        auto first = static_cast<const Key*>(keys);
        inner.insert(first, first + count);
    }

    uint64_t lookup(const void* keys, size_t count) const override {
        auto first = static_cast<const Key*>(keys);
        uint64_t found = 0;
        inner.may_contain(first, first + count, [&](const Key&, bool answer) { found += answer; });
        return found;
    }
};

template <size_t Blocks, class Subfilter>
AnyFilter* make(bool of_text, uint64_t capacity, double rate) {
    if (of_text) return new Filter<Text, TextHash, Blocks, Subfilter>(capacity, rate);
    return new Filter<uint64_t, boost::hash<uint64_t>, Blocks, Subfilter>(capacity, rate);
}

struct Layout {
    double rate;
    const char* name;
    AnyFilter* (*make)(bool of_text, uint64_t capacity, double rate);
};

// The candidates for each rate, one or two from each family. Vector layouts with fewer than eight
// lanes are unaligned and all about as slow as the one here. Overlapping blocks (a stride of one
// byte) are slower than aligned ones, and miss the rate of their model.
const Layout layouts[] = {
    {1e-2, "fast_multiblock32<7>", make<1, fast_multiblock32<7>>},
    {1e-2, "fast_multiblock32<8>", make<1, fast_multiblock32<8>>},
    {1e-2, "fast_multiblock64<8>", make<1, fast_multiblock64<8>>},
    {1e-2, "multiblock<uint64_t, 5>", make<1, multiblock<uint64_t, 5>>},
    {1e-2, "block<uint64_t, 5>", make<1, block<uint64_t, 5>>},
    {1e-2, "block<uint64_t, 3>, two blocks", make<2, block<uint64_t, 3>>},
    {1e-2, "block<uint64_t[8], 5>", make<1, block<uint64_t[8], 5>>},
    {1e-4, "fast_multiblock32<8>, two blocks", make<2, fast_multiblock32<8>>},
    {1e-4, "fast_multiblock32<16>", make<1, fast_multiblock32<16>>},
    {1e-4, "fast_multiblock64<8>, two blocks", make<2, fast_multiblock64<8>>},
    {1e-4, "fast_multiblock64<16>", make<1, fast_multiblock64<16>>},
    {1e-4, "multiblock<uint64_t, 13>", make<1, multiblock<uint64_t, 13>>},
    {1e-4, "block<uint64_t[8], 12>", make<1, block<uint64_t[8], 12>>},
};

}  // namespace

// Being noexcept, these abort if an allocation fails and never unwind into Rust.
extern "C" {

uint32_t boost_version() noexcept { return BOOST_VERSION; }

size_t boost_layout_count() noexcept { return std::size(layouts); }

const char* boost_layout_name(size_t layout) noexcept { return layouts[layout].name; }

double boost_layout_rate(size_t layout) noexcept { return layouts[layout].rate; }

AnyFilter* boost_new(size_t layout, bool of_text, uint64_t capacity) noexcept {
    return layouts[layout].make(of_text, capacity, layouts[layout].rate);
}

void boost_delete(AnyFilter* any) noexcept { delete any; }

uint64_t boost_bits(const AnyFilter* any) noexcept { return any->bits(); }

void boost_clear(AnyFilter* any) noexcept { any->clear(); }

void boost_insert(AnyFilter* any, const void* keys, size_t count) noexcept {
    any->insert(keys, count);
}

uint64_t boost_lookup(const AnyFilter* any, const void* keys, size_t count) noexcept {
    return any->lookup(keys, count);
}
}
