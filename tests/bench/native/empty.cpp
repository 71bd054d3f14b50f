// A program that is only its list of libraries.
int main() {}
