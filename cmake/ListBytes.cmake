# cmake -DINPUT=FILE -DOUTPUT=FILE -P ListBytes.cmake: a file's bytes as the items of a C array.

file(READ ${INPUT} digits HEX)
string(REGEX REPLACE ".." "0x\\0," items ${digits})
file(WRITE ${OUTPUT} "${items}\n")
