// A CPU's loads and stores of elements, at any alignment.

#define LINE (LINE_BYTES / (int)sizeof(Element))

typedef UNALIGNED(Pack) UnalignedPack;
typedef UNALIGNED(Floats) UnalignedFloats;

INLINE Floats load(global const Element* from) {
  return widen(((global const UnalignedPack*)from)->value);
}
INLINE float load_one(global const Element* from) { return widen((Pack)*from).s0; }
INLINE void store_one(global Element* to, float value) { *to = narrow((Floats)value).s0; }
