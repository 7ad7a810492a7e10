# SPDX-License-Identifier: GPL-2.0
# Builds the test programs into $(OUTPUT). Each verbs/*.c is a program, linked
# with verbs/lib/*.c, and so is each guards/*.c, with guards/lib/*.c as well. A
# subdirectory with a Makefile builds itself into the $(OUTPUT) that it is given.

OUTPUT ?= $(CURDIR)
CFLAGS += -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -pthread
LDLIBS += -libverbs -lrdmacm
export CFLAGS

subdirs := $(patsubst %/Makefile,%,$(wildcard */Makefile))
ifeq ($(filter verbs,$(subdirs)),)
programs := $(patsubst %.c,$(OUTPUT)/%,$(wildcard verbs/*.c))
library := $(patsubst %.c,$(OUTPUT)/%.o,$(wildcard verbs/lib/*.c))
endif
guards := $(patsubst %.c,$(OUTPUT)/%,$(wildcard guards/*.c))
guards_library := $(patsubst %.c,$(OUTPUT)/%.o,$(wildcard guards/lib/*.c))
programs += $(guards)

.PHONY: all clean $(subdirs)
all: $(programs) $(subdirs)

$(programs): %: %.o $(library)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(guards): $(guards_library)

$(OUTPUT)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -Iverbs -Iverbs/lib -MMD -MP -c -o $@ $<

$(subdirs):
	@mkdir -p $(OUTPUT)/$@
	$(MAKE) -C $@ OUTPUT=$(OUTPUT)/$@

depends := $(programs:=.d) $(library:.o=.d) $(guards_library:.o=.d)

clean:
	$(RM) $(programs) $(programs:=.o) $(library) $(guards_library) $(depends)

-include $(depends)
