#include <catch2/catch.hpp>

TEST_CASE("adds") { CHECK(1 + 1 == 2); }
